!INTERFILE :=
; A template for simulation: an ECAT 953 at span 1, with every ring difference.
!type of data := PET
originating system := ECAT 953
applied corrections := {None}
matrix axis label [1] := tangential coordinate
!matrix size [1] := 160
matrix axis label [2] := axial coordinate
!matrix size [2] := {1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,15,14,13,12,11,10,9,8,7,6,5,4,3,2,1}
matrix axis label [3] := view
!matrix size [3] := 192
matrix axis label [4] := segment
!matrix size [4] := 31
minimum ring difference per segment := {-15,-14,-13,-12,-11,-10,-9,-8,-7,-6,-5,-4,-3,-2,-1,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15}
maximum ring difference per segment := {-15,-14,-13,-12,-11,-10,-9,-8,-7,-6,-5,-4,-3,-2,-1,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15}
!END OF INTERFILE :=
